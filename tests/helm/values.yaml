# The example of docs/guides/deployment.md.
image:
  repository: registry.example.com/maintenance-gates
  tag: "1"
kafka:
  servers: kafka-1:9093,kafka-2:9093
  client:
    security.protocol: SASL_SSL
    sasl.mechanism: SCRAM-SHA-512
    sasl.username: fivegate-{role}
  clientFromSecret:
    sasl.password: {name: "kafka-fivegate-{role}", key: password}
    ssl.ca.pem: {name: kafka-ca, key: ca.crt}
database:
  secret: fivegate-database
systems:
  envFrom:
    - secretRef: {name: fivegate-systems}
roles:
  structure: {replicas: 2}
  console:
    replicas: 1
    envFrom:
      - secretRef: {name: fivegate-console}
  api:
    replicas: 2
    envFrom:
      - secretRef: {name: fivegate-api}
console:
  ingress: {enabled: true, host: fivegate.example.com, tlsSecret: fivegate-tls}
