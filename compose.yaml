# docs/containers.md says how to use it.
x-calliope: &calliope
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # more than DRAIN_SECONDS
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    API_KEYS_JSON: ${API_KEYS_JSON:?Put API_KEYS_JSON in .env}
    SESSION_STORE: postgres
    POSTGRES_HOST: postgres
    POSTGRES_DB: calliope
    POSTGRES_USER: calliope
    CHROMA_URL: http://chroma:8000
    BROKER_URL: redis://:${REDIS_PASSWORD:?Put REDIS_PASSWORD in .env}@redis:6379/0
    LLM_PROVIDER: ${LLM_PROVIDER:-ollama}
    OLLAMA_BASE_URL: http://ollama:11434
  volumes:
    - calliope:/var/lib/calliope
  depends_on:
    postgres: { condition: service_healthy }
    chroma: { condition: service_started }
    redis: { condition: service_started }
    ollama: { condition: service_started }

services:
  server:
    <<: *calliope
    ports: ["127.0.0.1:8484:8484"]

  worker:
    <<: *calliope
    command: [worker]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: calliope
      POSTGRES_USER: calliope
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=calliope]
      interval: 5s
      retries: 20

  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped
    volumes: ["chroma:/data"]

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]

  ollama:
    image: ollama/ollama:0.24.0
    restart: unless-stopped
    volumes: ["ollama:/root/.ollama"]

volumes:
  calliope:
  postgres:
  chroma:
  ollama:
