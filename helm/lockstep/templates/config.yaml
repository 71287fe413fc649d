apiVersion: v1
kind: ConfigMap
metadata: {{- include "lockstep.metadata" (list . "config" nil) | nindent 2 }}
data:
  lockstep.toml: | {{- include "lockstep.toml" . | trim | nindent 4 }}
  {{- if and (eq .Values.writer.autoscaling.mode "keda") .Values.config.kafka.sasl }}
  kafka-user: {{ required "config.kafka.sasl needs config.kafka.user" .Values.config.kafka.user | quote }}
  {{- end }}
