{{- with .Values.verify }}
{{- if .enabled }}
{{- $args := list "verify" }}
{{- if .repair }}{{ $args = append $args "--repair" }}{{ end }}
{{- with .maxRowsPerSecond }}{{ $args = append $args (printf "--max-rows-per-second=%d" (int .)) }}{{ end }}
{{- with .tables }}{{ $args = concat $args (list "--") . }}{{ end }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "lockstep.metadata" (list $ "verify" nil) | nindent 2 }}
spec:
  schedule: {{ quote .schedule }}
  timeZone: {{ quote .timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {{- include "lockstep.jobSpec" (dict "root" $ "component" "verify" "args" $args "servers" (list "mysql" "kafka" "doris")) | nindent 6 }}
{{- end }}
{{- end }}
