# The server adds a schema for each message that this file refers to, and a query parameter for
# each field of an operation's `x-query` message. So the document always agrees with the proto.
openapi: 3.1.0
info:
  title: workload-resolver
  version: v1
  description: >-
    Names the Kubernetes workload behind an address, a pod or a container. The messages are those of
    resolver.v1 in proto JSON, with the proto's field names; resolver.proto describes each field.
    A field that has its default value is left out.
paths:
  /v1/resolve:
    get:
      operationId: Resolve
      summary: Looks up one key. A miss or a malformed key is an answer, with status 200.
      x-query: ResolveRequest
      responses:
        "200":
          description: The answer, with the key as it was given.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Answer"
                  - {type: object, required: [key], properties: {key: {type: string}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: BatchResolve
      summary: Looks up as many as 2,000 keys, each for its own time if need be.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/BatchResolveRequest"}
      responses:
        "200":
          description: One answer for each key, in order.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/BatchResolveResponse"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/list:
    get:
      operationId: List
      summary: Lists who holds or held each address. Without since and until, it lists the present.
      x-query: ListRequest
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [json, csv], default: json}}
      responses:
        "200":
          description: One row on each line. A failure part of the way breaks the connection.
          headers:
            ETag:
              description: For If-None-Match. A list of the past that is over 256 KiB has none.
              schema: {type: string}
            Resolver-Unobserved:
              description: The stretches in which rows may be missing, as SINCE/UNTIL with commas.
              schema: {type: string}
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/Row"}
            text/csv:
              schema: {type: string}
        "304":
          description: The rows are still those that came with the ETag.
        default: {$ref: "#/components/responses/Refusal"}
  /v1/openapi.json:
    get:
      operationId: Describe
      summary: Gives this document.
      responses:
        "200":
          description: This document.
          content:
            application/json:
              schema: {type: object}
components:
  responses:
    Refusal:
      description: >-
        400 for a malformed request, 403 for a foreign Host on loopback, 413 for a request or reply
        that is too large, and 503 for a replica that is not ready or is overloaded.
      content:
        application/json:
          schema:
            type: object
            required: [code, message]
            additionalProperties: false
            properties:
              code: {type: string, description: The name of the gRPC status.}
              message: {type: string, description: For people to read.}
              reason: {type: string, enum: [reply-too-large, overloaded, not-ready]}
