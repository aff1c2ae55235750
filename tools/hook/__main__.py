from tritonlite.tools.hook import main

raise SystemExit(main())
