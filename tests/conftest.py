from hypothesis import settings

pytest_plugins = ["tests.kafka.broker", "tests.kafka.clients"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
