apiVersion: v1
kind: Service
metadata:
  name: bi-stable
spec:
  selector:
    app: bi
  ports:
    - name: http
      port: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: bi-canary
spec:
  selector:
    app: bi
  ports:
    - name: http
      port: 8080
---
# Callers in the mesh ask for bi-stable. Argo puts the canary's route in front of this one.
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata:
  name: bi
spec:
  hosts:
    - bi-stable
  http:
    - name: everyone-else
      route:
        - destination:
            host: bi-stable
          weight: 100
        - destination:
            host: bi-canary
          weight: 0
