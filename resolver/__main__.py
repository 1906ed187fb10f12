from resolver.cli.main import main

raise SystemExit(main())
