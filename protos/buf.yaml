version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The service is resolver.v1.Resolver, not ResolverService.
    - SERVICE_SUFFIX
  ignore:
    # Other projects chose these names and numbers.
    - resolver/wire
breaking:
  use:
    - FILE
  ignore:
    - resolver/wire
