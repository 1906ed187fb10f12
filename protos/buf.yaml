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
  except:
    # 0.1.0 had none of these options. Delete this list once the last release has them.
    - FILE_SAME_GO_PACKAGE
    - FILE_SAME_JAVA_MULTIPLE_FILES
    - FILE_SAME_JAVA_OUTER_CLASSNAME
    - FILE_SAME_JAVA_PACKAGE
  ignore:
    - resolver/wire
