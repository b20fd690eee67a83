# fivegate alone. A deployment's image starts from this one, and copies its project to /project.
FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY . .
# The versions that CI tests, without the tools that it tests them with.
RUN grep '==' requirements.txt >constraints.txt \
    && uv venv /opt/fivegate \
    && uv pip install --python /opt/fivegate --no-cache --compile-bytecode --constraints constraints.txt '.[avro,mcp,msk,s3]'

FROM python:3.13-slim
# OpenShift runs it as any user, in group 0.
RUN useradd --uid 10001 --user-group --no-create-home fivegate \
    && install -d -o fivegate -g 0 -m 775 /var/lib/fivegate
COPY --from=build /opt/fivegate /opt/fivegate
# The Kafka client's own OpenSSL would look for public CAs where another distribution keeps them.
ENV PATH=/opt/fivegate/bin:$PATH \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    FIVEGATE_STATE=/var/lib/fivegate
WORKDIR /project
USER 10001:10001
ENTRYPOINT ["fivegate"]
CMD ["run"]
