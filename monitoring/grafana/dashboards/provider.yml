apiVersion: 1

providers:
  - name: manyleaf
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
