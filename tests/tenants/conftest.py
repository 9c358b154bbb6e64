from tests.state.conftest import command  # noqa: F401
