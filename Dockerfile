# Any image with `useradd`, and Python 3.11 or later as `python`.
ARG BASE=python:3.11-slim

FROM $BASE AS build
RUN python -m venv /opt/pumice
COPY requirements/base.txt /src/requirements/base.txt
RUN /opt/pumice/bin/pip install --no-cache-dir -r /src/requirements/base.txt
COPY . /src
RUN /opt/pumice/bin/pip install --no-cache-dir --no-deps /src

FROM $BASE
# Python's own images have no bytecode for the standard library, and a pod with a read-only root could keep none.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
RUN useradd --uid 10001 --create-home pumice && install -d -o pumice -m 700 /var/lib/pumice
COPY --from=build /opt/pumice /opt/pumice
ENV PATH=/opt/pumice/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PUMICE_DATA_DIR=/var/lib/pumice \
    PUMICE_HOST=0.0.0.0
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
EXPOSE 8000 8080
ENTRYPOINT ["pumice"]
CMD ["web"]
