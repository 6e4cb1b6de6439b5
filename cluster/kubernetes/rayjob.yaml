# One job on an autoscaling cluster of its own, for KubeRay 1.6 or later. A retry resumes.
#   kubectl apply -f results.yaml -f rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: distopt-emt
spec:
  entrypoint: distopt run /opt/distopt/jobs/emt/job.toml --out /results/emt --wait 900
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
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
