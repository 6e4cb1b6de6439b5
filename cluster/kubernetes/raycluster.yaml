# An autoscaling cluster to submit jobs to, for KubeRay 1.6 or later. Its service is reachable
# only inside Kubernetes, and wants the token.
#   kubectl apply -f results.yaml -f raycluster.yaml
#   kubectl port-forward service/distopt-head-svc 8265:8265
#   export RAY_AUTH_TOKEN=$(kubectl get secret distopt -o jsonpath='{.data.auth_token}' | base64 -d)
#   distopt job submit JOB.toml --out /results/NAME
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: distopt
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
  headGroupSpec:
    serviceType: ClusterIP
    enableIngress: false
    rayStartParams: {num-cpus: "0", memory: "1"}  # no trial runs on the head
    template:
      spec:
        securityContext: {fsGroup: 1000}
        containers:
          - name: ray-head
            image: distopt:local  # built from cluster/Dockerfile; give your registry's name for it
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: results, mountPath: /results}
        volumes:
          - name: results
            persistentVolumeClaim: {claimName: distopt-results}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: distopt:local
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
