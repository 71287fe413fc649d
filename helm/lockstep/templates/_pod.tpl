{{/*
The pod template of every workload. Takes:
  root, component
  args       the command line
  servers    whose Secrets it may read
  isService  whether it runs for ever, and serves probes and metrics
*/}}
{{- define "lockstep.pod" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .component -}}
{{- $pod := mergeOverwrite (deepCopy $values.pod) (deepCopy $own.pod) -}}
{{- $selector := include "lockstep.selector" (list .root .component) | fromYaml -}}
{{- $annotations := deepCopy $pod.annotations -}}
{{- if .isService -}}
  {{- $_ := set $annotations "checksum/config" (include "lockstep.toml" .root | sha256sum) -}}
{{- end -}}
{{- $secrets := list -}}
{{- range $server := .servers -}}
  {{- range $entry, $secret := get $values.secrets $server -}}
    {{- if $secret.name -}}
      {{- $item := dict "key" $secret.key "path" (printf "%s-%s" $server $entry) -}}
      {{- $secrets = append $secrets (dict "secret" (dict "name" $secret.name "items" (list $item))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
metadata:
  labels: {{- merge (dict) $selector $pod.labels | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ ternary "Always" "Never" .isService }}
  terminationGracePeriodSeconds: {{ int $pod.terminationGracePeriodSeconds }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- range $field := list "securityContext" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $pod $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with $own.spreadOver }}
  topologySpreadConstraints:
    {{- range . }}
    - topologyKey: {{ quote . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- toYaml $selector | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: lockstep
      {{- with $values.image }}
      image: {{ ternary (printf "%s:%s" .repository (.tag | default $.root.Chart.AppVersion)) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      args:
        {{- range .args }}
        {{- /* Kubernetes expands $(NAME) and halves $$, and a table's name may hold either. */}}
        - {{ replace "$" "$$" . | quote }}
        {{- end }}
      env:
        - {name: LOCKSTEP_CONFIG, value: /etc/lockstep/config/lockstep.toml}
        - {name: TOKIO_WORKER_THREADS, value: {{ int $pod.threads | quote }}}
        {{- if .isService }}
        - {name: LOCKSTEP__HTTP__LISTEN, value: {{ ternary "[::]:9464" "0.0.0.0:9464" $values.ipv6 | quote }}}
        {{- end }}
        {{- with $pod.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if .isService }}
      ports:
        - {name: http, containerPort: 9464}
      {{- /* Only a process that no longer answers is restarted. A restart cures no outage and no parked table. */}}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{- toYaml $own.resources | nindent 8 }}
      securityContext: {{- toYaml $pod.containerSecurityContext | nindent 8 }}
      volumeMounts:
        - {name: config, mountPath: /etc/lockstep/config, readOnly: true}
        {{- if $secrets }}
        - {name: secrets, mountPath: /etc/lockstep/secrets, readOnly: true}
        {{- end }}
        - {name: tmp, mountPath: /tmp}
        {{- with $pod.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "lockstep.fullname" .root }}-config
    {{- with $secrets }}
    - name: secrets
      projected:
        defaultMode: 288 # r--r-----
        sources: {{- toYaml . | nindent 10 }}
    {{- end }}
    - name: tmp
      emptyDir: {}
    {{- with $pod.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/* The spec of a Job. Takes the same, without isService. */}}
{{- define "lockstep.jobSpec" -}}
backoffLimit: 3
{{- /* A wrong command line (2) or a verdict (3) would only come again. */}}
podFailurePolicy:
  rules:
    - action: FailJob
      onExitCodes: {operator: In, values: [2, 3]}
template: {{- include "lockstep.pod" (set . "isService" false) | nindent 2 }}
{{- end -}}
