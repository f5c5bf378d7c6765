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
# Callers in the mesh ask for bi-stable. Argo sets the weights of the first route, and leaves the second alone.
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata:
  name: bi
spec:
  hosts:
    - bi-stable
  http:
    - name: canary-buckets
      match:
        - headers:
            # The caller sets it to a hash of the user's id, from 00 to 99.
            x-user-bucket:
              regex: ^0[0-9]$
      route:
        - destination:
            host: bi-stable
          weight: 100
        - destination:
            host: bi-canary
          weight: 0
    - name: everyone-else
      route:
        - destination:
            host: bi-stable
