{{/* Short enough for a role's name, and for the hash that a StatefulSet adds to its pods' labels. */}}
{{- define "fivegate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-fivegate" .Release.Name) (contains "fivegate" .Release.Name) -}}
{{- if gt (len $name) 42 -}}
{{- printf "%s-%s" (trunc 33 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{- define "fivegate.selector" -}}
app.kubernetes.io/name: fivegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "fivegate.labels" -}}
{{ include "fivegate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes the root and a role's own values, and gives them over the defaults, as YAML. */}}
{{- define "fivegate.settings" -}}
{{- $defaults := (first .).Values.defaults -}}
{{- $settings := deepCopy $defaults -}}
{{- range $key, $value := last . -}}
{{- $adds := has $key (list "env" "envFrom") -}}
{{- $_ := set $settings $key $value -}}
{{- if $adds }}{{ $_ := set $settings $key (concat (get $defaults $key) $value) }}{{ end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{- define "fivegate.clientVariable" -}}
FIVEGATE_KAFKA_CLIENT_{{ upper . | replace "." "_" }}
{{- end -}}
