# Two replicas of a web server behind one endpoint: aloft serve up -n web examples/service.yaml
resources:
  cpus: 2+
  ports: 8080

service:
  readiness_probe: /
  replicas: 2

run: |
  echo "replica $SKYPILOT_SERVE_REPLICA_ID" > index.html
  python3 -m http.server 8080
