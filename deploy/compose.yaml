# A monitored deployment to try on one machine:  docker compose -f deploy/compose.yaml up --build
# Nothing here is secured, so every port is on loopback.
name: streamnb

x-streamnb: &streamnb
  build: ..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    topics: { condition: service_completed_successfully }

services:
  kafka:
    image: &kafka-image docker.io/apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # One KAFKA_ variable drops all of the image's own settings, so this is the whole configuration.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      start_period: 2m
      interval: 15s
      timeout: 30s

  topics:
    image: *kafka-image
    depends_on:
      kafka: { condition: service_healthy }
    command:
      - sh
      - -ec
      - |
        for topic in events labels predictions dead-letters; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --topic "$$topic" --partitions 3
        done

  streamnb:
    <<: *streamnb
    command: [run]
    volumes: ["../examples:/examples:ro", "cache:/var/cache/streamnb"]
    environment:
      STREAMNB_CONFIG: /examples/spam.toml
      STREAMNB_INPUT: kafka://kafka:19092/events
      STREAMNB_LABELS: kafka://kafka:19092/labels
      STREAMNB_OUTPUT: kafka://kafka:19092/predictions
      STREAMNB_DEAD_LETTER: kafka://kafka:19092/dead-letters
      STREAMNB_GROUP: spam
      STREAMNB_INSTANCE: compose
      STREAMNB_CACHE: /var/cache/streamnb
      STREAMNB_LIMITS_REMEMBERED_DISK_BYTES: "1073741824" # 1 GiB, since a volume has no size of its own
      STREAMNB_LABELS_WINDOW_SECONDS: 600 # the feeder's labels are seconds late, not hours
    ports: ["127.0.0.1:9464:9464"]
    stop_grace_period: 1m

  feeder:
    <<: *streamnb
    entrypoint: [python3, /examples/feeder.py, "kafka:19092"]
    volumes: ["../examples:/examples:ro"]
    init: true # or Python, as process 1, would ignore SIGTERM
    healthcheck: { disable: true }

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: docker.io/grafana/grafana:12.3.1
    restart: unless-stopped
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # as a viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamnb.json

volumes:
  cache:
  kafka:
  prometheus:
