// A layer of 8 experts for 256 tokens, each of which chooses 2.
//
//   tegula run layer.mlir --cluster cluster.toml --check --trace run.json

func.func @main(%x: tensor<1x256x128xbf16>, %logits: tensor<1x256x8xbf16>,
                %gate: tensor<1x8x128x256xbf16>, %up: tensor<1x8x128x256xbf16>,
                %down: tensor<1x8x256x128xbf16>) -> tensor<1x256x128xbf16> {
  %y = ccuo.moe_ffn %x, %logits, %gate, %up, %down {k = 2, capacity = 80}
      : (tensor<1x256x128xbf16>, tensor<1x256x8xbf16>, tensor<1x8x128x256xbf16>,
         tensor<1x8x128x256xbf16>, tensor<1x8x256x128xbf16>) -> tensor<1x256x128xbf16>
  return %y : tensor<1x256x128xbf16>
}
