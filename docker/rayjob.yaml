# One suite on a Ray cluster of its own, for KubeRay 1.6 or later. docs/cluster.md says what to fill in.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: shieldbench-quickstart
spec:
  # --workers asks for the cores of the largest pool, so that the autoscaler adds machines while jobs wait.
  entrypoint: >-
    shieldbench run quickstart --address auto --workers 256
    --store s3://shieldbench/store --tracking-uri http://mlflow:5000
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: head
              image: shieldbench:local
              envFrom:
                - secretRef: {name: shieldbench-store}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            containers:
              - name: worker
                image: shieldbench:local
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
