# Any base will do that has glibc and a `python3` of 3.11 to 3.14 with its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.13-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source

# The dependencies come first, so that a change to the code does not install them again.
# LOCK=requirements-embed.lock adds the extra `embed`.
ARG LOCK=requirements.lock
COPY ${LOCK} requirements.lock
RUN python3 -m venv /opt/streamnb \
    && /opt/streamnb/bin/pip install --require-hashes --only-binary :all: -r requirements.lock

COPY pyproject.toml README.md LICENSE ./
COPY streamnb streamnb
RUN /opt/streamnb/bin/pip install --no-deps . && /opt/streamnb/bin/pip check

FROM ${BASE_IMAGE}
RUN echo "streamnb:x:10001:10001::/tmp:/usr/sbin/nologin" >> /etc/passwd \
    && echo "streamnb:x:10001:" >> /etc/group
# For --cache. A new Docker volume takes its owner from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /var/cache/streamnb
COPY --from=build /opt/streamnb /opt/streamnb

# By default only /tmp is written to. It is a volume so that `--read-only` needs no other flag, and so
# that a restarted container finds its kernels compiled and its sentence model fetched.
ENV PATH=/opt/streamnb/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    HF_HOME=/tmp/huggingface \
    STREAMNB_HTTP="*:9464"
VOLUME /tmp

# A number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=10s --start-period=2m \
    CMD python3 -c "from urllib.request import ProxyHandler, build_opener; \
build_opener(ProxyHandler({})).open('http://127.0.0.1:${STREAMNB_HTTP##*:}/healthz', timeout=5)"

ENTRYPOINT ["streamnb"]
CMD ["--help"]
