{{- $pod := include "lockstep.pod" (dict "root" . "component" "check" "args" (list "check") "servers" (list "mysql" "kafka" "doris") "isService" false) | fromYaml }}
{{- $own := include "lockstep.metadata" (list . "check" nil) | fromYaml }}
{{- $hook := dict "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation") }}
apiVersion: v1
kind: Pod
metadata: {{- merge $own $hook $pod.metadata | toYaml | nindent 2 }}
spec: {{- toYaml $pod.spec | nindent 2 }}
