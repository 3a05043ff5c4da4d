# The example in ../tgi.yaml, with TGI restarted when it hangs or answers wrongly:
#   kubectl kustomize --load-restrictor LoadRestrictionsNone deploy/kubernetes/liveness | kubectl apply -f -
# To have the tap and the spans too, name ../users as the resource.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../tgi.yaml
patches:
  - path: probe.yaml
