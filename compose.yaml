# Put ETIDE_DOMAIN and POSTGRES_PASSWORD in .env; docs/operations.md has the rest.
name: etide

x-environment: &environment
  ETIDE_SITE_URL: https://${ETIDE_DOMAIN:?Set ETIDE_DOMAIN in .env}
  DATABASE_URL: postgres://etide:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres/etide
  REDIS_URL: redis://redis/0

x-part: &part
  build: {context: ., target: worker}
  env_file: .env
  environment: *environment
  volumes: ["data:/data"]
  init: true
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}
    redis: {condition: service_started}

x-gpu-part: &gpu-part
  <<: *part
  profiles: [gpu]
  environment:
    <<: *environment
    ETIDE_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  proxy:
    image: caddy:2
    command: ["caddy", "reverse-proxy", "--from", "${ETIDE_DOMAIN}", "--to", "web:8000"]
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: etide
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "etide"]
      interval: 5s
      retries: 24
    restart: unless-stopped

  # Holds only wake-up messages and rate counts, so it saves nothing.
  redis:
    image: redis:7
    command: ["redis-server", "--save", ""]
    restart: unless-stopped

  setup:
    <<: *part
    command: ["manage", "setup"]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *part
    build: {context: ., target: web}

  sweeper: {<<: *part, command: ["run", "sweeper"]}
  rank: {<<: *part, command: ["run", "rank"]}
  lpips: {<<: *part, command: ["run", "lpips"]}
  models: {<<: *part, command: ["run", "models"]}
  rank-gpu: {<<: *gpu-part, command: ["run", "rank"]}
  lpips-gpu: {<<: *gpu-part, command: ["run", "lpips"]}

volumes:
  certificates:
  data:
  database:
