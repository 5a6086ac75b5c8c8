"""A local Helm chart that stands in for any remote one."""

from tests.support import projects

_TEMPLATE = """\
{{- if .Values.broken }}{{ fail "made to fail" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-values"}
data:
  values: {{ toJson .Values | quote }}
"""


def write_chart(folder):
    """Write a chart whose one object is a ConfigMap of the release's values."""
    projects.create(folder, "Chart.yaml", "apiVersion: v2\nname: local\nversion: 1.0.0\n")
    projects.create(folder, "templates/values.yaml", _TEMPLATE)
    return folder
