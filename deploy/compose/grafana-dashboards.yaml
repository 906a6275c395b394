apiVersion: 1
providers:
  - name: tickcast
    type: file
    options:
      path: /etc/grafana/dashboards
