{{- with .Values.replay }}
{{- if .id }}
{{- $args := list "replay" }}
{{- with .since }}{{ $args = append $args (printf "--since=%s" .) }}{{ end }}
{{- if .orSnapshot }}{{ $args = append $args "--or-snapshot" }}{{ end }}
{{- with .tables }}{{ $args = concat $args (list "--") . }}{{ end }}
{{- $spec := include "lockstep.jobSpec" (dict "root" $ "component" "replay" "args" $args "servers" (list "kafka" "doris")) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so a changed one needs another name. */}}
  name: {{ include "lockstep.fullname" $ }}-replay-{{ print .id $spec | sha256sum | trunc 8 }}
  {{- include "lockstep.placement" (list $ "replay" nil) | nindent 2 }}
spec: {{- $spec | nindent 2 }}
{{- end }}
{{- end }}
