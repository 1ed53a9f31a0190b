# A site, with PostgreSQL, Redis and nginx. docs/deployment.md has the steps.
name: nodeglass

services:
  nodeglass:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      NODEGLASS_DATABASE_URL: postgresql://nodeglass:${POSTGRES_PASSWORD:?put it in .env}@postgres/nodeglass
      NODEGLASS_REDIS_URL: redis://redis/0
    volumes:
      - ./home:/var/lib/nodeglass # nodeglass.toml and .ssh/, owned by uid 1000
    ports:
      - "443:443" # nginx's
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_started

  nginx:
    image: nginx:stable
    restart: unless-stopped
    network_mode: service:nodeglass # which listens on loopback alone
    depends_on:
      nodeglass:
        condition: service_started
        restart: true
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./tls:/etc/nginx/tls:ro

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: nodeglass
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=localhost, --username=nodeglass]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]

volumes:
  database:
