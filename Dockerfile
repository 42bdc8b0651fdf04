FROM python:3.14-slim-trixie AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/manyleaf
WORKDIR /source
COPY pyproject.toml setup.py README.md LICENSE constraints.txt ./
COPY native/ native/
COPY service/ service/
RUN /opt/manyleaf/bin/pip install --no-cache-dir -c constraints.txt '.[shared]'

FROM python:3.14-slim-trixie
# A new named volume takes its owner from this folder, which is what lets the user write to it.
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin manyleaf \
    && install -d -o manyleaf -g manyleaf /models
COPY --from=build /opt/manyleaf /opt/manyleaf
# A published port cannot reach the container's loopback, so the server needs MANYLEAF_API_KEY.
ENV PATH=/opt/manyleaf/bin:$PATH \
    MANYLEAF_HOST=0.0.0.0 \
    MANYLEAF_PORT=8000 \
    MANYLEAF_MODELS=/models
USER 10001
VOLUME /models
EXPOSE 8000
# Kubernetes may put a Service's tcp:// address in MANYLEAF_PORT, which the server ignores too.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os, sys; port = os.environ.get('MANYLEAF_PORT', '').strip(); c = http.client.HTTPConnection(os.environ.get('MANYLEAF_HOST') or '127.0.0.1', int(port) if port.isdigit() else 8000); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["manyleaf"]
CMD ["serve"]
