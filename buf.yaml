version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # Enums are nested, so that users write JSON and not FORMAT_JSON.
    - ENUM_VALUE_PREFIX
    # Google's AIPs have standard methods return the resource itself.
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
  ignore_only:
    # Their zero values, such as PLAINTEXT and POST, are what leaving the field out means.
    ENUM_ZERO_VALUE_SUFFIX:
      - proto/millrace/v1/action_auth.proto
      - proto/millrace/v1/flow.proto
      - proto/millrace/v1/http_action.proto
      - proto/millrace/v1/sql_action.proto
      - proto/millrace/v1/security.proto
    RPC_REQUEST_STANDARD_NAME:
      - proto/millrace/relay
breaking:
  use:
    - FILE
