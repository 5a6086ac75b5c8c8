apiVersion: v1
kind: Config
clusters: [{name: proxy, cluster: {server: "http://127.0.0.1:8080"}}]
contexts: [{name: proxy, context: {cluster: proxy}}]
current-context: proxy
