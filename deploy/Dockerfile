# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t outerfold:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t outerfold:cuda .
FROM python:3.12-slim AS base
ENV PIP_NO_CACHE_DIR=1 OUTERFOLD_HOME=/data MPLCONFIGDIR=/tmp/matplotlib
RUN useradd --system --uid 10001 outerfold && install -d -o outerfold -m 700 /data
ENTRYPOINT ["outerfold"]

# PyTorch's default wheel brings its own CUDA libraries. The host needs the driver and the container toolkit.
FROM base AS cuda
RUN pip install 'torch>=2.11'
COPY . /source
RUN pip install '/source[parafac]' && rm -r /source
USER outerfold

FROM base AS cpu
COPY scripts/install-torch.sh /tmp/
RUN sh /tmp/install-torch.sh python
COPY . /source
RUN pip install '/source[parafac]' && rm -r /source
USER outerfold
