# CPU:  docker compose up                            http://127.0.0.1:8000
# CUDA: docker compose --profile gpu up trine-gpu    http://127.0.0.1:8001
x-server: &server
  restart: unless-stopped
  stop_grace_period: 2m  # to answer the requests in progress
  volumes:
    - models:/models
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# A name without a value is passed on from the shell or from .env.
x-environment: &environment
  TRINE_API_KEY:
  TRINE_API_KEYS:
  TRINE_RATE_LIMIT:
  TRINE_CORS_ORIGINS:
  TRINE_TIMEOUT:
  TRINE_OFFLINE:
  TRINE_TRANSLATORS:
  TRINE_PRECISION:
  TRINE_THREADS:

services:
  trine:
    <<: *server
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      <<: *environment
      TRINE_DEVICE: cpu

  trine-gpu:
    <<: *server
    profiles: [gpu]
    build:
      context: .
      args:
        EXTRAS: "[chem,cuda]"
    ports:
      - "127.0.0.1:8001:8000"
    environment:
      <<: *environment
      TRINE_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  models:
