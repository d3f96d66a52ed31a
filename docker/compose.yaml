# A Ray cluster, MLflow on PostgreSQL, and an object store. docs/cluster.md says how to make the three secrets.
name: shieldbench

x-shieldbench: &shieldbench  # no `image` here: services are built side by side, and would race for one tag
  pull_policy: build
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args: {TORCH: "${TORCH:-cpu}"}
  init: true
  restart: unless-stopped

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in docker/.env}

x-s3: &s3
  AWS_ACCESS_KEY_ID: shieldbench
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in docker/.env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://objects:8333

services:
  head:  # runs the drivers, and no job
    <<: *shieldbench
    image: shieldbench:local
    command: ray start --head --block --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0 --disable-usage-stats
    environment:
      <<: [*ray, *s3]
    ports: ["127.0.0.1:8265:8265"]
    shm_size: 2gb
    volumes: ["results:/home/shieldbench/results"]

  worker:  # holds no credentials of the store
    <<: *shieldbench
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CORES:-1}
    environment: *ray
    shm_size: 2gb
    depends_on: [head]

  mlflow:
    <<: *shieldbench
    command: >-
      mlflow server --host=0.0.0.0 --port=5000 --workers=1
      --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      --artifacts-destination=s3://shieldbench/mlflow
    environment:
      <<: *s3
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      objects: {condition: service_started}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    healthcheck: {test: pg_isready --host=127.0.0.1 --username=mlflow, interval: 2s, retries: 60}
    volumes: ["postgres:/var/lib/postgresql/data"]

  objects:  # only its S3 gateway asks for the key, so all its other parts stay on its own loopback
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    working_dir: /data
    command: >-
      server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["objects:/data"]

volumes:
  results:
  postgres:
  objects:
