# From the repository's root:
#   docker build --file deploy/container/Dockerfile --tag tickcast:cpu .
#   docker build --file deploy/container/Dockerfile --tag tickcast:cuda --build-arg TORCH=cuda .

ARG TORCH=cpu

FROM python:3.14-slim AS tools
WORKDIR /source
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt uv && uv venv /opt/tickcast
ENV VIRTUAL_ENV=/opt/tickcast UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1

FROM tools AS torch-cpu
RUN uv pip install --constraint constraints.txt --torch-backend cpu torch

# This torch brings the CUDA libraries. The host supplies only the driver.
FROM tools AS torch-cuda
RUN uv pip install --constraint constraints.txt torch

FROM torch-${TORCH} AS build
COPY pyproject.toml README.md LICENSE ./
COPY connectors connectors
COPY daemon daemon
COPY pipelines pipelines
RUN uv pip install --constraint constraints.txt '.[confluent,s3]'

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin tickcast \
    && install --directory --owner tickcast --group tickcast /var/lib/tickcast /var/cache/tickcast
COPY --from=build /opt/tickcast /opt/tickcast
# Kernels are compiled for the processor that runs them, so their cache is a volume and not a layer.
ENV PATH=/opt/tickcast/bin:$PATH TICKCAST_STATE=/var/lib/tickcast NUMBA_CACHE_DIR=/var/cache/tickcast
VOLUME /var/lib/tickcast /var/cache/tickcast
WORKDIR /var/lib/tickcast
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["tickcast"]
CMD ["run", "/etc/tickcast/tickcast.toml"]
