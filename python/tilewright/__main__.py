from tilewright._command_line import main

raise SystemExit(main())
