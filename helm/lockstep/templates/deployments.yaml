{{- $services := list
  (dict "component" "capture" "args" (list "binlog-capture") "servers" (list "mysql" "kafka"))
  (dict "component" "applier" "args" (list "ddl-applier") "servers" (list "kafka" "doris"))
  (dict "component" "writer" "args" (list "row-writer") "servers" (list "kafka" "doris"))
}}
{{- range $services }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lockstep.metadata" (list $ .component nil) | nindent 2 }}
spec:
  {{- if ne .component "writer" }}
  replicas: 1
  {{- /* A replaced instance exits with an error. Its pod would restart it, and it would take the role back. */}}
  strategy:
    type: Recreate
  {{- else }}
  {{- if eq $.Values.writer.autoscaling.mode "none" }}
  replicas: {{ int $.Values.writer.replicas }}
  {{- end }}
  strategy:
    type: {{ $.Values.writer.strategy }}
    {{- if eq $.Values.writer.strategy "RollingUpdate" }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  {{- end }}
  selector:
    matchLabels: {{- include "lockstep.selector" (list $ .component) | nindent 6 }}
  template: {{- include "lockstep.pod" (set (set . "root" $) "isService" true) | nindent 4 }}
{{- end }}
