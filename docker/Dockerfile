# Build from the repository's root: docker build -f docker/Dockerfile -t shieldbench .
# For workers with a GPU, add --build-arg TORCH=cuda, which downloads about 2.7 GB more.
FROM python:3.14-slim-bookworm

# KubeRay's health probes call wget. Debian drops old versions, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 shieldbench

ARG TORCH=cpu
COPY constraints.txt scripts/install-torch /src/
RUN PIP_NO_CACHE_DIR=1 /src/install-torch python /src/constraints.txt

COPY pyproject.toml README.md /src/
COPY harness /src/harness
COPY plugins /src/plugins
COPY configs /src/configs
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[cluster]'

USER 1000
WORKDIR /home/shieldbench
# Without this file, a new Ray head asks cloud metadata addresses where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir results
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0 MLFLOW_DISABLE_TELEMETRY=true
CMD ["shieldbench", "--help"]
