from lit_pretrain.cli import main

if __name__ == "__main__":
    main()
