# From the repository's root:
#   aloft launch -c web -d examples/http_server/task.yaml
#   curl "$(aloft status --endpoint 8080 web)"
name: http-server

workdir: examples/http_server

resources:
  ports: 8080

run: python3 -m http.server 8080 --directory site
