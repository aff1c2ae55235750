from tritonlite.tools.reduce import main

raise SystemExit(main())
