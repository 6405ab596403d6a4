openapiOptions:
  file:
    - file: millrace/v1/action.proto
      option:
        info:
          title: Millrace
          version: v1
        securityDefinitions:
          security:
            bearer:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: '"Bearer ", then the token.'
        security:
          - securityRequirement:
              bearer: {}
