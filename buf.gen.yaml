version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: gen
    strategy: all
    opt:
      - paths=source_relative
      - grpc_api_configuration=proto/routes.yaml
  - local: [go, tool, protoc-gen-openapiv2]
    out: gen/openapi
    strategy: all
    exclude_types: [millrace.relay.v1, millrace.store.v1]
    opt:
      - grpc_api_configuration=proto/routes.yaml
      - openapi_configuration=proto/openapi.yaml
      - allow_merge=true
      - merge_file_name=millrace
      - expand_slashed_path_patterns=true
      - omit_enum_default_value=true
