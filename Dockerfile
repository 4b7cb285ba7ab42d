FROM python:3.14-slim-trixie AS build

# "[chem,cuda]" adds NVIDIA's libraries as wheels, so the host needs only the driver.
ARG EXTRAS="[chem]"
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY training training
COPY models models
RUN python -m venv /opt/trine \
    && /opt/trine/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"


FROM python:3.14-slim-trixie

RUN useradd --create-home --uid 10001 trine && install -d -o trine -g trine /models
COPY --from=build /opt/trine /opt/trine
ENV PATH=/opt/trine/bin:$PATH \
    ORT_DISABLE_TELEMETRY=1 \
    TRINE_HOST=0.0.0.0 \
    TRINE_PORT=8000 \
    TRINE_MODELS=/models
USER 10001
WORKDIR /home/trine
VOLUME /models
EXPOSE 8000
# The first start downloads T5-small.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f\"http://127.0.0.1:{os.environ['TRINE_PORT']}/health/ready\")"]
CMD ["trine", "serve"]
