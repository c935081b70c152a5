# NOT BUILT: no container engine was at hand, so this file has never been through one.
# docs/deployment.md says how to use it.

FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# torch goes in first and by itself. Its usual build brings CUDA, which is several GB. For a smaller
# image, pass the address of PyTorch's index of CPU builds as --build-arg PIP_EXTRA_INDEX_URL=...
ARG PIP_EXTRA_INDEX_URL
RUN pip install torch==2.13.0

# Only the code is copied, so no workspace can end up in the image.
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY models models
COPY assets assets
COPY server server
COPY pipelines pipelines
RUN pip install --constraint constraints.txt . \
    && useradd --uid 1000 --create-home nextstop \
    && install --directory --owner nextstop /workspace

USER 1000
WORKDIR /workspace
ENV NEXTSTOP_HOME=/workspace
VOLUME /workspace
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]

# On this host the server refuses to start without NEXTSTOP_TOKEN.
ENTRYPOINT ["nextstop"]
CMD ["serve", "--host", "0.0.0.0"]
