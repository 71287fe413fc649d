{{- if .Values.writer.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "lockstep.metadata" (list . "writer" nil) | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.writer.disruptionBudget.maxUnavailable }}
  {{- /* Writers are not ready during a Kafka outage, which must not block the draining of nodes. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lockstep.selector" (list . "writer") | nindent 6 }}
{{- end }}
