# The production stack. Fill in .env first: see docs/sysadmins/deployment.md.

x-service: &service
  restart: unless-stopped
  logging:
    driver: local  # which rotates

x-portal: &portal
  <<: *service
  build:
    context: .
    args:
      WITH_LDAP: ${LDAP_URL:-}  # any value adds the extra
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    PORTAL_PRODUCTION: "true"
    PORTAL_DATA_DIR: /data
    PORTAL_URL: ${PORTAL_URL:?set it in .env}
    SECRET_KEY: ${SECRET_KEY:?set it in .env}
    DATABASE_URL: postgres://portal@postgres:5432/portal
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  volumes: ["data:/data"]
  # Nothing waits for these services' own health, which depends on each other's work.
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  migrate:
    <<: *portal
    command: [cluster-portal, prepare]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *portal
    command:
      - gunicorn
      - cluster_portal.wsgi
      - --bind=0.0.0.0:8000
      - --workers=${PORTAL_WEB_WORKERS:-2}
      - --threads=4
      - --preload
      - --no-control-socket
      - --graceful-timeout=8
    ports: ["127.0.0.1:${PORTAL_PORT:-8000}:8000"]
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get('http://127.0.0.1:8000/healthz?only=web', trust_env=False).raise_for_status()

  worker:
    <<: *portal
    command: [celery, --app=cluster_portal.celery, worker, --queues=portal, --pool=solo,
              --without-gossip, --without-mingle, --without-heartbeat]
    healthcheck:
      <<: *check
      test: [CMD, cluster-portal, doctor, sweep]

  # Apart from the worker, so that a hanging mail server delays no sweep.
  mail:
    <<: *portal
    command: [celery, --app=cluster_portal.celery, worker, --queues=mail, --pool=solo,
              --without-gossip, --without-mingle, --without-heartbeat]
    healthcheck:
      <<: *check
      test: [CMD, cluster-portal, doctor, database, broker]

  beat:
    <<: *portal
    command: [celery, --app=cluster_portal.celery, beat]
    healthcheck:
      <<: *check
      test: [CMD, cluster-portal, doctor, broker, sweep]

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: portal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *check
      interval: 5s
      # Over TCP, since the server that sets a new volume up listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=portal]

  # It holds only periodic calls, so it saves nothing. It has a password because the host's own
  # users can reach a container's address.
  redis:
    <<: *service
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *check
      interval: 5s
      test: [CMD, redis-cli, -e, ping]

volumes:
  data:
  postgres:
