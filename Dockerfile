# One image for the coordinator and the workers. PYTHON must be the version that your scripts run on.
ARG PYTHON=3.11

FROM python:${PYTHON}-slim AS build
# What your jobs import, as arguments to `pip install`.
ARG PACKAGES=""
COPY pyproject.toml README.md LICENSE /src/
COPY aiomr /src/aiomr
RUN python3 -m venv /opt/aiomr \
 && /opt/aiomr/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /src/dist /src \
 && /opt/aiomr/bin/pip install --no-cache-dir "$(echo /src/dist/*.whl)[s3]" $PACKAGES

FROM python:${PYTHON}-slim
COPY --from=build /opt/aiomr /opt/aiomr
COPY examples /opt/examples
# Open to any user id, so that a container can run as the owner of the data.
RUN install -d -m 1777 /state /work
ENV PATH=/opt/aiomr/bin:$PATH HOME=/tmp
USER 1000:1000
WORKDIR /work
ENTRYPOINT ["aiomr"]
CMD ["--help"]
