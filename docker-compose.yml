# One machine:  docker compose up
# Scaled out:   docker compose --profile cluster up --scale worker=4 replica worker
name: mdp-service

x-service: &service
  build: .
  image: mdp-service
  pull_policy: build
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster-environment: &cluster-environment
  MDP_DATABASE_URL: postgresql://mdp:${POSTGRES_PASSWORD:-mdp}@postgres/mdp
  MDP_API_KEYS: ${MDP_API_KEYS:-}

x-cluster: &cluster
  <<: *service
  profiles: [cluster]
  networks: [default, database]
  volumes: ["cluster-data:/data"]
  depends_on:
    postgres: { condition: service_healthy }

services:
  api:
    <<: *service
    ports: ["127.0.0.1:${MDP_PORT:-8000}:8000"]
    environment:
      MDP_API_KEYS: ${MDP_API_KEYS:-}
    volumes: ["data:/data"]

  replica:
    <<: *cluster
    ports: ["127.0.0.1:8001-8009:8000"]
    environment:
      <<: *cluster-environment
      MDP_JOB_PROCESSES: 0

  worker:
    <<: *cluster
    command: [worker]
    environment: *cluster-environment
    # A worker opens no port. Its heartbeat is in the database.
    healthcheck: { disable: true }

  postgres:
    image: postgres:17
    profiles: [cluster]
    restart: unless-stopped
    networks: [database]
    environment:
      POSTGRES_USER: mdp
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-mdp}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mdp]
      interval: 2s
      retries: 30

networks:
  database: { internal: true }

volumes:
  data:
  cluster-data:
  postgres:
