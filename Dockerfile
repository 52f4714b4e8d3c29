FROM python:3.11-slim AS build
RUN python -m venv /opt/pumice
COPY requirements/base.txt /src/requirements/base.txt
RUN /opt/pumice/bin/pip install --no-cache-dir -r /src/requirements/base.txt
COPY . /src
RUN /opt/pumice/bin/pip install --no-cache-dir --no-deps /src

FROM python:3.11-slim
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
