# The files of the four shared tasks of low_resource.py, each in the form of a corpus part.
# `published` has other systems' outputs for the set `published_set`.
wixarika:  # Mager, Carrillo and Meza (2018); AmericasNLP names no licence
  published_set: validation
  sets:
    corpus:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/wixarika-spanish/train.es
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/wixarika-spanish/train.hch
      sha256:
        - ae9912c61984e6cd6552e15d68b47adcec4c3643c47ed74afd6c50a4135136a6
        - f5cd835f25e11bb9f23a628c2b40e739cd36395d34054c16bf2c76b42585dc03
    validation:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/wixarika-spanish/dev.es
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/wixarika-spanish/dev.hch
      sha256:
        - bfdf73ecc6893f53c183a88a704e8d6652a98d2c57c57f739c0015a0815d3931
        - 3fcb208d682c0d8aefd590ff53c8fd72f4de3aee6917003fc829ad6aaf8b749c
    test:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/test_data/test.es
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/test_data/test.hch
      sha256:
        - a30e58fe429dcaeaf17699e38e2e23ffc13722ae530c4c724f9855d26c73aa8f
        - d03556a5cc49db184a619e4ae1e53e85360c0323fe0bc9310913bc5cd991b430
  published:
    Helsinki:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2024/4482a872bc0ad1c75d76c82086cc3d0eed21a962/ST1_MachineTranslation/baselines/helsinki/dev_predictions/dev.es-hch.hch.txt
      sha256:
        - 0a5ebf63bcd7e22e907b15b45bfcd82902c88dca6ec99034d8de08371413134a
    Sheffield:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2024/4482a872bc0ad1c75d76c82086cc3d0eed21a962/ST1_MachineTranslation/baselines/sheffield/dev_predictions/hch.hyp
      sha256:
        - a54674a3764f731e805566a8e19009799fbd1c9d802fd5e724c4f35b36c48434
bribri:  # Feldman and Coto-Solano (2020); AmericasNLP names no licence
  published_set: validation
  sets:
    corpus:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/bribri-spanish/train.es
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/bribri-spanish/train.bzd
      sha256:
        - 65210214c8bfca708e1d037491b6fd9b4babbf0df54752ba47e4aaac9f2908c5
        - 22f1a52e3300d1565d455e6fd8c2f0a381709009123695117b16946cfbe7e783
    validation:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/bribri-spanish/dev.es
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/bribri-spanish/dev.bzd
      sha256:
        - 4a93dac5d011718aae4b8dd5c17db8b1f17366d829a7d9590ca9ac953794b378
        - 14b36cbe80e4ef61a8939496675c08cc7ae22c73392fea765cf4bbe4f6de9b14
    test:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/test_data/test.es
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/test_data/test.bzd
      sha256:
        - a30e58fe429dcaeaf17699e38e2e23ffc13722ae530c4c724f9855d26c73aa8f
        - 92c5124ecbe68be653e51aa91c5375c9baa1ea4e026a37396e07b87cbe6fdea2
  published:
    Helsinki:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2024/4482a872bc0ad1c75d76c82086cc3d0eed21a962/ST1_MachineTranslation/baselines/helsinki/dev_predictions/dev.es-bzd.bzd.txt
      sha256:
        - 15ec1732bc00eecc47fb4cdc05a7d99e3a8db45c0c8f2b11343705fe9e7bfa75
    Sheffield:
      path:
        - https://raw.githubusercontent.com/AmericasNLP/americasnlp2024/4482a872bc0ad1c75d76c82086cc3d0eed21a962/ST1_MachineTranslation/baselines/sheffield/dev_predictions/bzd.hyp
      sha256:
        - 56399c16f7a9f10b35c7b7845ec2e8192a22f405ab2016fce663ff7d0f084c8f
wolof:  # MAFAND-MT, by Masakhane (Adelani and others, 2022); CC BY-NC 4.0
  published_set: test
  sets:
    corpus:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/data/json_files/fr-wol/train.json
      sha256:
        - efa2f18636c1694f7716c6a025d49ccf77a5c24cd4e2efdf4a3ceacb3983af53
    validation:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/data/json_files/fr-wol/dev.json
      sha256:
        - 41af0411baa6d80ed94eaccb0a55c1791a4afc6c63e125e52a1c7e7d5bdd94a7
    test:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/data/json_files/fr-wol/test.json
      sha256:
        - 6e17b1b11289a370e9618bb53e6cd6e1d9db87d1ef55090654236a66ad84d527
  published:
    mBART50:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/model_predictions/wol/mbart50_fr_wol_news.txt
      sha256:
        - ec5d53a5f20f220c91d12bfeb9eac4062094122e6e83217695fd1ffb93e8f01f
    M2M-100:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/model_predictions/wol/m2m100_fr_wol_news.txt
      sha256:
        - 9c4d5289b6f1e8016e3e28c93ee756f0f9cf2f109ecc1e8b04111acb4b951dc7
pidgin:  # MAFAND-MT, by Masakhane (Adelani and others, 2022); CC BY-NC 4.0
  published_set: test
  sets:
    corpus:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/data/json_files/en-pcm/train.json
      sha256:
        - 626f201900a9a95d3144b13d55ee7c8afbae70a8d65d73223e89be6a2303551f
    validation:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/data/json_files/en-pcm/dev.json
      sha256:
        - 6c2aef216115d19f26df311bbd3bd4d8eb00d6610e3a9595b2f7854f5dc33b8b
    test:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/data/json_files/en-pcm/test.json
      sha256:
        - e57cc6894fdec342c30a86a6df0e40b32e90339e4fabf64d6b85ccc66a714dc8
  published:
    mBART50:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/model_predictions/pcm/mbart50_en_pcm_news.txt
      sha256:
        - 41eb3f4e33e0328d883780f081c0d4a227cd271233d80385a84da2f098b9e683
    M2M-100:
      path:
        - https://raw.githubusercontent.com/masakhane-io/lafand-mt/d441f8b063d63e95eafb72e84317359e27abf95e/model_predictions/pcm/m2m100_en_pcm_news.txt
      sha256:
        - c4d3c539b044657744e11eb8012003396e7cfce68c8d018bc98cf9f726cae941
