# Starts a Camunda 8 process instance for each suspicious payment, through the Orchestration Cluster REST API.
# Put in your own REST address, token endpoint, client id and BPMN process id.
kind: Secret
id: camunda-client-secret
fromEnv: CAMUNDA_CLIENT_SECRET
---
kind: Subscription
id: camunda-instances
connection: main
topic: payments
format: JSON
filter:
  fields: [{path: data.status, value: suspicious}]
action:
  http:
    url: https://camunda.example.com/v2/process-instances
    headers: {Accept: application/json}
    auth:
      oauth:
        tokenEndpoint: https://login.example.com/oauth/token
        clientId: millrace
        clientSecret: ${secret.camunda-client-secret}
        # That of Camunda's SaaS. A self-managed cluster has its own.
        audience: zeebe.camunda.io
        sendSecretIn: BODY
    # A message may come twice, with the same eventId.
    body: |
      {
        "processDefinitionId": "fraud-review",
        "variables": {"eventId": id, "customer": value.data.customer, "amount": value.data.amount}
      }
